//! What a power cut would leave of each transcript, worked out from the operations at the disk seam.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;

use crate::harness::{Gate, Operation, World};

#[derive(Clone, Default)]
pub struct Platter(Arc<Mutex<BTreeMap<String, Image>>>);

#[derive(Default)]
struct Image {
    durable: Vec<u8>,
    dirty: Vec<Range<usize>>,
}

impl Platter {
    /// An operation for which `fails` is true is refused; if it is a write, after half its bytes.
    pub fn under(world: &mut World, fails: impl Fn(&Operation) -> bool + Send + Sync + 'static) -> Self {
        let (platter, folder) = (Self::default(), world.home.join("sessions"));
        let images = platter.0.clone();
        world.gate(move |operation| {
            let mut images = images.lock().unwrap();
            let (image, fails) = (images.entry(operation.session_id.clone()).or_default(), fails(operation));
            let (start, written) = (operation.offset as usize, operation.length / if fails { 2 } else { 1 });
            match &*operation.operation {
                "write" => image.dirty.push(start..start + written as usize),
                // As on Linux: the pages are marked clean, so a bare retry succeeds and saves nothing.
                "sync" if fails => image.dirty.clear(),
                "sync" => {
                    let path = folder.join(format!("{}.jsonl", operation.session_id));
                    image.save(&std::fs::read(path).unwrap_or_default());
                }
                _ => {}
            }
            let errno = if operation.operation == "write" { Errno::NOSPC } else { Errno::IO };
            if fails { Gate::Fail { errno, written } } else { Gate::Pass }
        });
        platter
    }

    pub fn durable(&self, id: &str) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap()[id].durable).into_owned()
    }

    /// Another home, with what these sessions would be after a power cut and a reboot.
    pub fn after_power_cut<'a>(&self, ids: impl IntoIterator<Item = &'a String>, zeros: usize) -> World {
        let world = World::new();
        std::fs::create_dir_all(world.home.join("sessions")).unwrap();
        for id in ids {
            let image = self.durable(id).replace(&acpd_platform::boot_id(), "an earlier boot");
            std::fs::write(world.transcript(id), image + &"\0".repeat(zeros)).unwrap();
        }
        world
    }
}

impl Image {
    fn save(&mut self, cached: &[u8]) {
        self.durable.resize(cached.len(), 0);
        for range in self.dirty.drain(..) {
            let range = range.start.min(cached.len())..range.end.min(cached.len());
            self.durable[range.clone()].copy_from_slice(&cached[range]);
        }
    }
}
