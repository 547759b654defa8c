//! One level of a JSON object, with keys and values left as text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Raw, Text};

/// The members of a JSON object, in order. Editing one leaves the others as they were spelled.
#[derive(Clone, Debug, Default)]
pub struct Object<'a> {
    members: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// The members of `json`, or none if it is not an object.
    pub fn or_empty(json: &'a str) -> Self {
        Self::parse(json).unwrap_or_default()
    }

    /// The members of an object that come whole before `prefix` breaks off.
    pub fn from_prefix(prefix: &'a str) -> Self {
        let mut object = Self::default();
        let _ = serde_json::Deserializer::from_str(prefix).deserialize_map(Members(&mut object));
        object
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Each member's name and JSON text.
    pub fn members(&self) -> impl Iterator<Item = (String, &str)> {
        self.members
            .iter()
            .map(|(key, value)| (serde_json::from_str::<Text>(key).unwrap_or_default().0, value.as_ref()))
    }

    /// The JSON text of a member. Of repeated keys the last counts, as in JavaScript.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.members.iter().rev().find(|(key, _)| is_named(key, name)).map(|(_, value)| value.as_ref())
    }

    /// Whether a member is present and neither `null` nor `false`, which is how ACP offers a capability.
    pub fn offers(&self, name: &str) -> bool {
        !matches!(self.get(name), None | Some("null" | "false"))
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.get(name)?).ok()
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).filter(|value| value.starts_with('"'))?;
        self.read::<Text>(name).map(|text| text.0)
    }

    /// The members of a member, or none if it is absent or not an object.
    pub fn object(&self, name: &str) -> Object<'_> {
        self.get(name).map(Object::or_empty).unwrap_or_default()
    }

    /// The elements of a member, or none if it is absent or not an array.
    pub fn elements(&self, name: &str) -> Vec<&str> {
        crate::parsed::elements(self.get(name).unwrap_or_default()).collect()
    }

    pub fn remove(&mut self, name: &str) -> Option<Cow<'a, str>> {
        self.members.extract_if(.., |(key, _)| is_named(key, name)).last().map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: &impl Serialize) -> &mut Self {
        self.set_json(name, crate::to_string(value))
    }

    /// `json` must be valid JSON text.
    pub fn set_json(&mut self, name: &str, json: impl Into<Cow<'a, str>>) -> &mut Self {
        match self.members.iter_mut().rev().find(|(key, _)| is_named(key, name)) {
            Some((_, value)) => *value = json.into(),
            None => self.members.push((crate::to_string(&name).into(), json.into())),
        }
        self
    }

    /// For a name that is not there yet, which saves the search.
    pub fn push_json(&mut self, name: &str, json: &'a str) {
        self.members.push((crate::to_string(&name).into(), json.into()));
    }

    /// Changes the object under `name`, making it first if there is none.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Object<'_>)) -> &mut Self {
        let mut member = self.object(name);
        change(&mut member);
        let json = member.to_json();
        self.set_json(name, json)
    }

    pub fn to_json(&self) -> String {
        let size: usize = self.members.iter().map(|(key, value)| key.len() + value.len() + 2).sum();
        let mut json = String::with_capacity(size + 2);
        json.push('{');
        for (key, value) in &self.members {
            if json.len() > 1 {
                json.push(',');
            }
            json.push_str(key);
            json.push(':');
            json.push_str(value);
        }
        json + "}"
    }

    pub fn to_raw(&self) -> Raw {
        Raw::from_parsed(self.to_json())
    }
}

fn is_named(quoted: &str, name: &str) -> bool {
    let spelled = &quoted[1..quoted.len() - 1];
    spelled == name
        || (spelled.len() > name.len()
            && spelled.contains('\\')
            && serde_json::from_str::<String>(quoted).is_ok_and(|key| key == name))
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Self::default();
        deserializer.deserialize_map(Members(&mut object))?;
        Ok(object)
    }
}

struct Members<'o, 'de>(&'o mut Object<'de>);

impl<'de> Visitor<'de> for Members<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0.members.push((key.get().into(), value.get().into()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_other_members_as_spelled() {
        let odd = r#""\ud800":1.10,"big":123456789012345678901234567890,"e":1e3,"s":"\udead\u00e9""#;
        let json = format!(r#"{{"\u0069d":1,{odd}}}"#);
        let mut object = Object::parse(&json).unwrap();
        assert_eq!(object.remove("id").as_deref(), Some("1"));
        object.set("new", &"x");
        assert_eq!(object.to_json(), format!(r#"{{{odd},"new":"x"}}"#));
        assert!(object.text("s").unwrap().ends_with("\u{fffd}é"));
    }

    #[test]
    fn depth_costs_no_stack() {
        let json = format!(r#"{{"a":{}{}}}"#, "[".repeat(1_000_000), "]".repeat(1_000_000));
        assert_eq!(Object::parse(&json).unwrap().to_raw().get(), json);
    }

    #[test]
    fn a_prefix_gives_its_whole_members() {
        let object = Object::from_prefix(r#"{"id":7,"params":{"text":"cut of"#);
        assert_eq!(object.to_json(), r#"{"id":7}"#);
    }
}
