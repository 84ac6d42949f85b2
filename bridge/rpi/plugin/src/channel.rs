//! JSON-RPC requests to the bridge, over one connection that the bridge accepts once, from whoever has its token.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use rpi_plugin_sdk::ToolWakeCb;
use serde_json::{json, Value};

/// Holds `ADDRESS TOKEN`.
const VARIABLE: &str = "RPI_ACP_PLUGIN_CHANNEL";
const CLOSED: &str = "The editor's bridge is gone, so the result of this call is not known.";
/// When the bridge dies, its watcher tells rpi to stop. A call that failed sooner would send the model on.
const STOP_WAIT: Duration = Duration::from_secs(1);

pub type Answer = Result<Value, String>;

#[derive(Default)]
struct Request {
    answer: Option<Answer>,
    /// rpi's callback and its token, which is never dereferenced.
    waker: Option<(ToolWakeCb, usize)>,
}

impl Request {
    fn wake_if_answered(&self) {
        if let (Some(_), Some((wake, token))) = (&self.answer, self.waker) {
            wake(token as *mut _);
        }
    }
}

struct Requests {
    open: BTreeMap<usize, Request>,
    last_id: usize,
    closed: bool,
}

static OUTPUT: OnceLock<Option<Mutex<TcpStream>>> = OnceLock::new();
static REQUESTS: Mutex<Requests> = Mutex::new(Requests { open: BTreeMap::new(), last_id: 0, closed: false });
static ANSWERED: Condvar = Condvar::new();

fn requests() -> MutexGuard<'static, Requests> {
    REQUESTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn connect() -> Option<Mutex<TcpStream>> {
    let named = std::env::var(VARIABLE).ok()?;
    let (address, token) = named.split_once(' ')?;
    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_nodelay(true).ok()?;
    stream.write_all(token.as_bytes()).ok()?;
    let input = stream.try_clone().ok()?;
    std::thread::Builder::new().spawn(|| read_answers(input)).ok()?;
    Some(Mutex::new(stream))
}

/// Anything that is not an answer closes the channel, and a closed channel fails every request.
fn read_answers(input: TcpStream) {
    let lines = BufReader::new(&input).lines().map_while(Result::ok);
    for mut message in lines.map_while(|line| serde_json::from_str::<Value>(&line).ok()) {
        let Some(id) = message["id"].as_u64() else { break };
        let error = message["error"]["message"].as_str().unwrap_or(CLOSED).to_owned();
        if let Some(request) = requests().open.get_mut(&(id as usize)) {
            request.answer.get_or_insert(message.get_mut("result").map(Value::take).ok_or(error));
            request.wake_if_answered();
        }
        ANSWERED.notify_all();
    }
    let _ = input.shutdown(std::net::Shutdown::Both);
    std::thread::sleep(STOP_WAIT);
    close();
}

fn close() {
    let mut requests = requests();
    requests.closed = true;
    for request in requests.open.values_mut() {
        request.answer.get_or_insert(Err(CLOSED.into()));
        request.wake_if_answered();
    }
    ANSWERED.notify_all();
}

fn send(message: &Value) {
    let line = format!("{message}\n");
    match OUTPUT.get_or_init(connect).as_ref().and_then(|output| output.lock().ok()) {
        Some(mut output) => drop(output.write_all(line.as_bytes())), // The reader notices a broken connection.
        None => close(),
    }
}

/// Gives the request's id, which is never zero.
pub fn open(method: &str, params: Value) -> usize {
    let id = {
        let mut requests = requests();
        requests.last_id += 1;
        let (id, answer) = (requests.last_id, requests.closed.then(|| Err(CLOSED.into())));
        requests.open.insert(id, Request { answer, waker: None });
        id
    };
    send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
    id
}

/// None while there is no answer yet. An answer is given once.
pub fn wait(id: usize, longest: Duration) -> Option<Answer> {
    let unanswered = |requests: &mut Requests| requests.open.get(&id).is_some_and(|request| request.answer.is_none());
    let (mut requests, waited) = ANSWERED.wait_timeout_while(requests(), longest, unanswered).ok()?;
    if waited.timed_out() {
        return None;
    }
    requests.open.remove(&id)?.answer
}

pub fn set_waker(id: usize, waker: Option<(ToolWakeCb, usize)>) {
    if let Some(request) = requests().open.get_mut(&id) {
        request.waker = waker;
        request.wake_if_answered();
    }
}

/// Tells the bridge that nobody waits for this answer any more.
pub fn withdraw(id: usize) {
    let was_open = requests().open.remove(&id).is_some();
    if was_open {
        send(&json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": id}}));
    }
}

pub fn ask(method: &str, params: Value, longest: Duration) -> Option<Value> {
    let id = open(method, params);
    let answer = wait(id, longest);
    withdraw(id);
    answer?.ok()
}
