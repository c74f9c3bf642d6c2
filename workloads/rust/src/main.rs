//! One streamed Chat Completions call with reqwest on rustls.

use std::env;
use std::error::Error;
use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn option(name: &str) -> Result<String> {
    let value = env::args().skip_while(|word| word != name).nth(1);
    value.ok_or_else(|| format!("give {name}").into())
}

fn read_stream(body: impl BufRead) -> Result<String> {
    let (mut text, mut finished) = (String::new(), false);
    for line in body.lines() {
        let line = line?;
        match line.strip_prefix("data:").map(str::trim) {
            None | Some("[DONE]") => {}
            Some(data) => {
                let choice = &serde_json::from_str::<Value>(data)?["choices"][0];
                text += choice["delta"]["content"].as_str().unwrap_or_default();
                finished |= choice["finish_reason"].is_string();
            }
        }
    }
    if !finished {
        return Err("the stream ended with no finish_reason".into());
    }
    Ok(text)
}

fn main() -> Result<()> {
    let key = env::var("OPENAI_API_KEY").map_err(|_| "set OPENAI_API_KEY")?;
    let body = json!({
        "model": option("--model")?,
        "messages": [{"role": "user", "content": option("--prompt")?}],
        "stream": true,
        "stream_options": {"include_usage": true},
    });
    println!("pid={}", std::process::id());

    let client = reqwest::blocking::Client::new();
    let response = client
        .post(option("--url")? + "/chat/completions")
        .bearer_auth(key)
        .header("content-type", "application/json")
        .body(body.to_string())
        .send()?
        .error_for_status()?;
    println!("{}", read_stream(BufReader::new(response))?);
    Ok(())
}
