//! A client with no async runtime: `cargo run --example client_blocking -- TASK OUTBOX VALUE...`

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut next = || arguments.next().ok_or("give TASK OUTBOX VALUE...");
    let task = star_protocol::Task::from_toml(&std::fs::read_to_string(next()?)?)?;
    let client = star_client::blocking::Client::open(&task, next()?)?;

    // A short-lived program reports, and sends whatever earlier runs left that is now due.
    println!("{:?}", client.report(&arguments.collect::<Vec<_>>(), b"")?);
    println!("{:?}", client.flush()?);
    Ok(())
}
