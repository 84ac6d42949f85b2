//! Holds every tool call until the bridge says yes. The policy is the bridge's; see `docs/architecture.md`.

// The SDK's `export_plugin!` writes the entry point, and checks the pointer itself.
#![allow(clippy::not_unsafe_ptr_arg_deref)]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rpi_plugin_sdk::callbacks::OwnedString;
use rpi_plugin_sdk::events::ToolCall;
use rpi_plugin_sdk::{
    event_handler, export_plugin, string_handler, EventTag, PluginApi, RuntimeActionId, StbString, StbStringRef,
    EVENT_HANDLER_ABORT, EVENT_HANDLER_CONTINUE,
};
use serde_json::{json, Value};

/// The bridge looks for this command, to know that we loaded.
const MARKER: &str = "rpi-acp-gate";
/// rpi gives one handler 600 s, so a chain of them takes turns to wait: a little over three hours in all.
const LINKS: usize = 19;
const LINK_WAIT: Duration = Duration::from_secs(590);
/// A pipe keeps a write of this size in one piece.
const ATOMIC_WRITE_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

enum Question {
    Open(String),
    Allowed,
}

static HOST: OnceLock<PluginApi> = OnceLock::new();
static NEXT_ID: AtomicU64 = AtomicU64::new(0);
/// What each link leaves for the next. A call that is missing here is blocked.
static IN_CHAIN: Mutex<BTreeMap<[String; 3], Question>> = Mutex::new(BTreeMap::new());

fn dialog(request: &Value) -> Option<Value> {
    let host = HOST.get()?;
    let request = request.to_string();
    let mut reply = StbString::empty();
    let action = RuntimeActionId::UiDialog.into();
    let status = (host.runtime_action)(action, StbStringRef::from_str(&request), &mut reply, host.user_data);
    // SAFETY: the host allocated `reply`, and its `free_string` is the matching way to release it.
    let reply = unsafe { OwnedString::from_raw(reply, Some(host.free_string)) };
    serde_json::from_str(&reply.as_str_lossy()).ok().filter(|_| status == 0)
}

fn ask(call: &ToolCall) -> Option<Question> {
    let id = format!("{MARKER}-{}", NEXT_ID.fetch_add(1, Ordering::Relaxed));
    let arguments: Value = serde_json::from_str(&call.params).ok()?;
    // The call's id stays inside `ui`: rpi would refuse that id for good after one no, and providers reuse ids.
    let gate = json!({"id": call.tool_call_id, "name": call.tool_name, "arguments": arguments});
    let request = json!({"op": "open", "requestId": id, "ui": {"kind": "confirm", "gate": gate}});
    dialog(&request)?;
    // rpi looks for new dialogs only every 30 ms. A copy on stderr lets the bridge begin at once.
    let copy = format!("{MARKER} {request}\n");
    if copy.len() <= ATOMIC_WRITE_BYTES {
        let _ = std::io::stderr().write_all(copy.as_bytes());
    }
    Some(Question::Open(id))
}

fn wait(question: Question) -> Option<Question> {
    let Question::Open(id) = &question else {
        return Some(question);
    };
    let started = Instant::now();
    while started.elapsed() < LINK_WAIT {
        // Quick for the bridge's own answers, and restful while a person decides.
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_micros(300), Duration::from_millis(25)));
        let state = dialog(&json!({"op": "poll", "requestId": id}))?;
        if state["status"] != "pending" {
            return (state["answer"]["allow"] == true).then_some(Question::Allowed);
        }
    }
    Some(question)
}

fn pass(call: ToolCall, link: usize) -> Option<()> {
    let asked = if link == 0 { ask(&call) } else { None };
    let key = [call.tool_call_id, call.tool_name, call.params];
    let question = wait(if link == 0 { asked? } else { IN_CHAIN.lock().ok()?.remove(&key)? })?;
    if link + 1 == LINKS {
        return matches!(question, Question::Allowed).then_some(());
    }
    IN_CHAIN.lock().ok()?.insert(key, question);
    Some(())
}

event_handler! {
    fn on_tool_call(event, link) {
        match event.tool_call().and_then(|call| pass(call, link as usize)) {
            Some(()) => EVENT_HANDLER_CONTINUE,
            None => EVENT_HANDLER_ABORT,
        }
    }
}

string_handler! {
    fn on_marker(_input, output, _data) {
        i32::from(!output.write("{}".into()))
    }
}

fn register(api: &PluginApi) -> Option<()> {
    HOST.set(*api).ok()?;
    for link in 0..LINKS {
        (api.register_event_handler?(EventTag::ToolCall, on_tool_call, link as *mut c_void) == 0).then_some(())?;
    }
    // Last, so that the marker proves the whole chain.
    let about = StbStringRef::from_str("Shows that tool calls wait for the editor");
    (api.register_command?(StbStringRef::from_str(MARKER), about, on_marker) == 0).then_some(())
}

export_plugin!(|api| i32::from(register(api).is_none()));
