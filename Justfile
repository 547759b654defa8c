# The tests that need only Rust.
test:
    cargo test --locked

# Needs Node 22, cargo-deny, shellcheck and ruff as well.
lint:
    cargo fmt --all --check
    cargo clippy --locked --workspace --all-targets -- --deny warnings
    cargo deny --locked --workspace check bans licenses sources
    git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
    ruff check --no-cache .
    npm ci --prefix interop
    npm --prefix interop run lint
    npm ci --prefix sdk/typescript
    npm --prefix sdk/typescript run lint
    npm ci --prefix crates/server/console
    npm --prefix crates/server/console run lint

release:
    cargo build --locked --release

# The release archive, in target/dist. Needs cargo-bundle-licenses.
dist: release
    packaging/dist.sh

# Installs acpd from that archive and from a git URL, and runs a session with each.
install-check: dist
    packaging/check.sh

# Real agents and published clients, on a mock model. The first run installs 1.6 GB of them.
interop *ARGS: release
    interop/run.sh {{ARGS}}

# The TypeScript SDK's tests.
sdk: release
    npm ci --prefix sdk/typescript
    npm --prefix sdk/typescript test

# The web console's tests, in the chromium on PATH. With SHOTS=DIR they save a picture of every view.
console: release
    npm ci --prefix crates/server/console
    npm --prefix crates/server/console test

# Every benchmark, or one: side-by-side, scale, interfaces, export or commit, and then any of its parts.
bench *ARGS: release
    npm ci --prefix sdk/typescript
    npm --prefix sdk/typescript run build
    bench/run.sh {{ARGS}}

# Clients at work while supervisors, children and agents are SIGKILLed.
chaos KILLS="1000" SEED="1":
    ACPD_CHAOS_KILLS={{KILLS}} ACPD_CHAOS_SEED={{SEED}} cargo test --locked --release --test e2e random_kills -- --nocapture

# The large cases at their full size. They write 2.5 GB.
full-size:
    ACPD_FULL_SIZE=1 cargo test --locked --release --test e2e -- reliability::scale 10_000_clients --include-ignored --nocapture --test-threads 1

# Needs cargo-fuzz. The targets are frames, object and transcript.
fuzz TARGET SECONDS="60":
    mkdir -p fuzz/corpus/{{TARGET}}
    cargo fuzz run --sanitizer none {{TARGET}} fuzz/corpus/{{TARGET}} tests/fixtures/v1/sessions -- -dict=fuzz/json.dict -max_total_time={{SECONDS}}

# Writes schemas/ anew from the types.
schemas:
    ACPD_WRITE_SCHEMAS=1 cargo test --test e2e schemas
