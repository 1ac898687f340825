//! TLS to the real server that `scripts/with-postgres` starts.

use crate::support::{Ran, Sandbox, database};

#[test]
#[ignore = "needs scripts/with-postgres"]
fn tls_is_verified_against_the_systems_authorities_and_the_hosts_name() {
    let variable = |name| std::env::var(name).expect("run this under scripts/with-postgres");
    let sandbox = Sandbox::with_task("--threshold 2 --layers value");
    let socket = database("store");
    drop(sandbox.serve(&format!("collector --task t --store {socket} --listen 0")));
    let url = socket.replace(&variable("STAR_TEST_POSTGRES"), &variable("STAR_TEST_POSTGRES_TLS"));
    let (trusted, password) = (variable("STAR_TEST_POSTGRES_CERT"), url.split([':', '@']).nth(2));
    sandbox.certificate();
    let status = |url: &str, authority: &str| {
        let mut command = sandbox.command("status");
        command.env("STAR_STORE", url).env("SSL_CERT_FILE", authority).env_remove("SSL_CERT_DIR");
        Ran::of(&mut command)
    };
    let refused = |ran: Ran, reason| {
        assert!(ran.code == Some(1) && ran.stderr.contains(reason), "{ran:?}");
        assert!(!ran.stderr.contains(password.unwrap()));
    };
    refused(status(&url, &trusted), "no encryption");
    for mode in ["require", "verify-full"] {
        let url = format!("{url}?sslmode={mode}");
        let ran = status(&url, &trusted);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        refused(status(&url, "cert.pem"), "invalid peer certificate");
        let misnamed = format!("{}&hostaddr=127.0.0.1", url.replace("127.0.0.1", "localhost"));
        refused(status(&misnamed, &trusted), "not valid for name");
    }
}
