//! The files in `schemas/` are what the types generate. `just schemas` writes them anew.

use std::path::Path;

#[test]
fn the_published_schemas_have_not_drifted() {
    for (name, schema) in acpd_server::schemas::all() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas").join(name);
        let generated = format!("{schema:#}\n");
        if std::env::var_os("ACPD_WRITE_SCHEMAS").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == generated,
            "{name} is out of date; run `just schemas`"
        );
    }
}
