# The tests that need only Rust.
test:
    cargo test --locked

# Needs Node 22, shellcheck and ruff as well.
lint:
    cargo fmt --all --check
    cargo clippy --locked --workspace --all-targets -- --deny warnings
    git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
    ruff check --no-cache .
    npm ci --prefix interop
    npm --prefix interop run lint
    npm ci --prefix sdk/typescript
    npm --prefix sdk/typescript run lint

release:
    cargo build --locked --release

# Real agents and published clients, on a mock model. The first run installs 1.6 GB of them.
interop *ARGS: release
    interop/run.sh {{ARGS}}

# The TypeScript SDK's tests.
sdk: release
    npm ci --prefix sdk/typescript
    npm --prefix sdk/typescript test

# Writes schemas/ anew from the types.
schemas:
    ACPD_WRITE_SCHEMAS=1 cargo test --test e2e schemas
