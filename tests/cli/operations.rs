//! Runs the `sh` blocks of docs/operations.md, in order, as one script.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::support::{Ran, Sandbox, free_port};

/// What needs root or systemd. `systemctl` runs the `ExecStart` of the unit that the page wrote.
const STAND_INS: &str = r#"
set -eu
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
useradd() { :; }
sudo() { shift 2; "$@"; }
install() { mkdir -p "${@: -1}"; }
systemctl() {
    [ "$1" != daemon-reload ] || return 0
    local unit=${@: -1}
    if [ "$1" = restart ]; then kill "$(cat "$unit.pid")"; wait "$(cat "$unit.pid")"; fi
    : > "$unit.url"
    $(sed -n '/^ExecStart=/,/[^\\]$/p' "etc/systemd/system/$unit.service" | sed 's/^ExecStart=//; s/\\$//') > "$unit.url" &
    echo $! > "$unit.pid"
    until [ -s "$unit.url" ]; do kill -0 $!; sleep 0.1; done
}
"#;

#[test]
fn the_operations_page_leads_from_keygen_to_a_result() {
    let sandbox = Sandbox::new();
    sandbox.certificate();
    for folder in ["etc/systemd/system", "etc/star", "var/backups"] {
        std::fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    for name in ["cert.pem", "key.pem"] {
        std::fs::copy(sandbox.path(name), sandbox.path("etc/star").join(name)).unwrap();
    }

    let page = include_str!("../../docs/operations.md");
    let mut script: String =
        page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let (randomness, collector) = (free_port(), free_port());
    for (real, local) in [
        ("/usr/local/bin/star", "star".into()),
        ("/etc/", "etc/".into()),
        ("/var/", "var/".into()),
        ("randomness.example.org", format!("127.0.0.1:{randomness}")),
        ("collector.example.com", format!("127.0.0.1:{collector}")),
        ("randomness --listen [::]:443", format!("randomness --listen {randomness}")),
        ("collector --listen [::]:443", format!("collector --listen {collector}")),
        ("-$(date +%F)", String::new()),
        ("127.0.0.1:9464", "0".into()),
        // One long epoch, so that the rehearsal cannot straddle two.
        ("--epoch-length 1d", "--epoch-length 366d".into()),
        ("--epochs 4096", "--epochs 8".into()),
    ] {
        assert!(script.contains(real), "the page no longer has {real:?}");
        script = script.replace(real, &local);
    }

    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_star")).parent().unwrap().display();
    let mut bash = Command::new("bash");
    bash.args(["-c", &format!("{STAND_INS}{script}")])
        .current_dir(sandbox.path(""))
        .stdin(std::process::Stdio::null());
    let ran = Ran::of(
        bash.env("PATH", format!("{binaries}:{}", env!("PATH"))).env("STAR_TLS_CA", "cert.pem"),
    );
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    let result: serde_json::Value =
        sandbox.text("var/lib/star-collector/result.json").parse().unwrap();
    assert_eq!([&result["ledger"][0]["received"], &result["ledger"][0]["counted"]], [2000, 2000]);
    assert_eq!(sandbox.json("aggregate --task etc/star --store var/backups/star/store"), result);
    assert!(
        sandbox.text("etc/star/task.toml").contains("renewals")
            && sandbox.path("outbox/outbox.json").exists()
    );
}
