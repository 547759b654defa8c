# The tests that need only Rust.
test:
    cargo test --locked

lint:
    cargo fmt --all --check
    cargo clippy --locked --workspace --all-targets -- --deny warnings

# Writes schemas/ anew from the types.
schemas:
    ACPD_WRITE_SCHEMAS=1 cargo test --test e2e schemas
