//! Holds every tool call until the bridge says yes.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;
use std::time::Duration;

use rpi_plugin_sdk::events::ToolCall;
use rpi_plugin_sdk::{event_handler, EventTag, PluginApi, EVENT_HANDLER_ABORT, EVENT_HANDLER_CONTINUE};
use serde_json::{json, Value};

use crate::channel;

/// rpi gives one handler 600 s, so a chain of them takes turns to wait: a little over three hours in all.
const LINKS: usize = 19;
const LINK_WAIT: Duration = Duration::from_secs(590);

enum Hold {
    Waiting(usize),
    Allowed,
}

/// What each link leaves for the next. A call that is missing here is blocked.
static IN_CHAIN: Mutex<BTreeMap<[String; 3], Hold>> = Mutex::new(BTreeMap::new());

fn ask(call: &ToolCall) -> Option<Hold> {
    let arguments: Value = serde_json::from_str(&call.params).ok()?;
    let params = json!({"id": call.tool_call_id, "name": call.tool_name, "arguments": arguments});
    Some(Hold::Waiting(channel::open("hold", params)))
}

fn wait(hold: Hold) -> Option<Hold> {
    let Hold::Waiting(id) = hold else {
        return Some(hold);
    };
    match channel::wait(id, LINK_WAIT) {
        Some(answer) => (answer.ok()?["allow"] == true).then_some(Hold::Allowed),
        None => Some(hold),
    }
}

fn pass(call: ToolCall, link: usize) -> Option<()> {
    let asked = if link == 0 { ask(&call) } else { None };
    let key = [call.tool_call_id, call.tool_name, call.params];
    let hold = if link == 0 { asked? } else { IN_CHAIN.lock().ok()?.remove(&key)? };
    match wait(hold)? {
        hold if link + 1 < LINKS => {
            IN_CHAIN.lock().ok()?.insert(key, hold);
            Some(())
        }
        Hold::Allowed => Some(()),
        Hold::Waiting(id) => {
            channel::withdraw(id);
            None
        }
    }
}

event_handler! {
    fn on_tool_call(event, link) {
        match event.tool_call().and_then(|call| pass(call, link as usize)) {
            Some(()) => EVENT_HANDLER_CONTINUE,
            None => EVENT_HANDLER_ABORT,
        }
    }
}

pub fn register(api: &PluginApi) -> Option<()> {
    for link in 0..LINKS {
        crate::succeeded(api.register_event_handler?(EventTag::ToolCall, on_tool_call, link as *mut c_void))?;
    }
    Some(())
}
