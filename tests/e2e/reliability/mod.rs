//! The promises: what survives kills, bad disks and bad input.
