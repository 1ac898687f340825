//! An application's client, with tokio: `cargo run --example client_async -- TASK OUTBOX VALUE...`

use star_client::Client;
use star_protocol::Task;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [task, outbox, values @ ..] = &arguments[..] else {
        return Err("give TASK OUTBOX VALUE...".into());
    };

    // An application would embed its task, with `include_str!`.
    let client = Client::open(&Task::from_toml(&std::fs::read_to_string(task)?)?, outbox)?;
    println!("{:?}", client.report(values, b"").await?);
    // Sleeps until each report is due. What is unsent at exit is sent by a later run.
    println!("{:?}", client.drain().await?);
    Ok(())
}
