//! The named, coloured groups of a workspace. Which sessions are in one is in their transcripts.

use std::collections::BTreeMap;

use acpd_rpc::{Code, Fault, Result, wire};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::api::Time;
use crate::{Supervisor, saved};

pub const COLORS: [&str; 6] = ["red", "orange", "yellow", "green", "blue", "purple"];
const LONGEST_NAME: usize = 64;
const MOST_GROUPS: usize = 1000;

wire! {
    pub struct Group {
        pub id: Uuid,
        pub name: String,
        pub color: String,
        pub order: i64,
        pub created_at: Time,
        pub updated_at: Time,
    }

    /// A new group needs a name and a colour.
    pub struct GroupFields {
        /// 1 to 64 characters.
        pub name: Option<String>,
        /// One of `colorOptions`, or `#RRGGBB`.
        pub color: Option<String>,
        pub order: Option<i64>,
    }
}

#[derive(Default, Serialize, Deserialize)]
struct File {
    workspaces: BTreeMap<String, Vec<Group>>,
}

impl Group {
    pub(crate) fn find(groups: &[Self], id: &str) -> Result<usize> {
        let at = groups.iter().position(|group| Uuid::try_parse(id) == Ok(group.id));
        at.ok_or_else(|| {
            Fault::new(Code::GroupNotFound, "the workspace has no such group").with("groupId", id)
        })
    }

    /// Gives the group with the fields changed, if it can then stand among `others`.
    fn with(mut self, GroupFields { name, color, order }: GroupFields, others: &[Self]) -> Result<Self> {
        self.name = name.map_or(self.name, |name| name.trim().to_owned());
        self.color = color.map_or(self.color, |color| color.to_ascii_lowercase());
        (self.order, self.updated_at) = (order.unwrap_or(self.order), Time::now());
        if !(1..=LONGEST_NAME).contains(&self.name.chars().count()) || self.name.contains(char::is_control) {
            return Err(Fault::new(
                Code::InvalidGroupName,
                format!("a name has 1 to {LONGEST_NAME} characters, on one line"),
            ));
        }
        let is_hex = self
            .color
            .strip_prefix('#')
            .is_some_and(|hex| hex.len() == 6 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()));
        if !is_hex && !COLORS.contains(&&*self.color) {
            return Err(Fault::new(
                Code::InvalidGroupColor,
                format!("a color is #RRGGBB or one of: {}", COLORS.join(", ")),
            ));
        }
        match others
            .iter()
            .any(|other| other.id != self.id && other.name.to_lowercase() == self.name.to_lowercase())
        {
            true => {
                Err(Fault::new(Code::GroupNameConflict, "the workspace already has a group of that name"))
            }
            false => Ok(self),
        }
    }
}

impl Supervisor {
    pub fn groups(&self, cwd: &str) -> Result<Vec<Group>> {
        Ok(self.group_file()?.workspaces.remove(&crate::list::workspace_named(cwd)?).unwrap_or_default())
    }

    pub(crate) fn all_groups(&self) -> Result<Vec<Group>> {
        Ok(self.group_file()?.workspaces.into_values().flatten().collect())
    }

    pub fn create_group(&self, cwd: &str, fields: GroupFields) -> Result<Group> {
        self.change_groups(cwd, |groups| {
            if groups.len() >= MOST_GROUPS {
                return Err(Fault::new(
                    Code::InvalidRequest,
                    format!("the workspace has its limit of {MOST_GROUPS} groups"),
                ));
            }
            let (now, order) = (Time::now(), groups.last().map_or(0, |last| last.order.saturating_add(1)));
            let blank = Group {
                id: Uuid::new_v4(),
                name: String::new(),
                color: String::new(),
                order,
                created_at: now,
                updated_at: now,
            };
            blank.with(fields, groups).inspect(|group| groups.push(group.clone()))
        })
    }

    pub fn update_group(&self, cwd: &str, id: &str, fields: GroupFields) -> Result<Group> {
        self.change_groups(cwd, |groups| {
            let at = Group::find(groups, id)?;
            groups[at].clone().with(fields, groups).inspect(|group| groups[at] = group.clone())
        })
    }

    /// Says whether there was such a group. Its sessions stay.
    pub fn delete_group(&self, cwd: &str, id: &str) -> Result<bool> {
        self.change_groups(cwd, |groups| Ok(Group::find(groups, id).map(|at| groups.remove(at)).is_ok()))
    }

    fn group_file(&self) -> Result<File> {
        Ok(saved::read(&self.home.data().join("groups.json"))?.unwrap_or_default())
    }

    fn change_groups<T>(&self, cwd: &str, change: impl FnOnce(&mut Vec<Group>) -> Result<T>) -> Result<T> {
        let _changing = self.groups.lock();
        let mut file = self.group_file()?;
        let groups = file.workspaces.entry(crate::list::workspace_named(cwd)?).or_default();
        let outcome = change(groups)?;
        groups.sort_by_key(|group| group.order);
        file.workspaces.retain(|_, groups| !groups.is_empty());
        saved::write(&self.home.data().join("groups.json"), &file)?;
        Ok(outcome)
    }
}
