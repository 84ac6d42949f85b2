//! Passes rpi's tool calls and system prompt to the bridge, which decides everything. See `docs/architecture.md`.

// The SDK's `export_plugin!` writes the entry point, and checks the pointer itself.
#![allow(clippy::not_unsafe_ptr_arg_deref)]

mod channel;
mod gate;
mod tools;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::Duration;

use rpi_plugin_sdk::callbacks::free_string;
use rpi_plugin_sdk::{export_plugin, string_handler, PluginApi, StbStringRef};
use serde_json::{json, Value};

/// The bridge looks for this command, to know that we loaded.
const MARKER: &str = "rpi-acp-gate";
const ANSWER_WAIT: Duration = Duration::from_secs(15);

fn succeeded(status: i32) -> Option<()> {
    (status == 0).then_some(())
}

string_handler! {
    fn on_marker(_input, output, _data) {
        i32::from(!output.write("{}".into()))
    }
}

string_handler! {
    fn on_system_prompt(event, output, _data) {
        let event: Value = serde_json::from_str(event).unwrap_or_default();
        let params = json!({"text": event["systemPrompt"], "version": event["host"]["version"]});
        let answer = channel::ask("system_prompt", params, ANSWER_WAIT);
        i32::from(!answer.is_some_and(|answer| output.write(answer.to_string())))
    }
}

extern "C" fn begin_shutdown(_data: *mut c_void) {}

/// The channel's thread runs for as long as rpi does, so rpi must never unload this library.
extern "C" fn stay_loaded(_data: *mut c_void) -> i32 {
    1
}

fn register_with_bridge(api: &PluginApi) -> Option<()> {
    succeeded(api.register_plugin_lifecycle?(begin_shutdown, stay_loaded, null_mut()))?;
    // Our gate comes last, so no other extension can block a call that the bridge has already begun to run.
    succeeded(api.declare?(StbStringRef::from_str(&json!({"priority": i32::MAX}).to_string())))?;
    tools::register(api, channel::ask("tools", json!({}), ANSWER_WAIT)?.as_array()?)?;
    succeeded(api.register_before_agent_start?(on_system_prompt, free_string, null_mut()))?;
    // Last, so that the marker proves all the rest.
    let about = StbStringRef::from_str("Shows that tool calls wait for the editor");
    succeeded(api.register_command?(StbStringRef::from_str(MARKER), about, on_marker))
}

export_plugin!(|api| {
    // rpi drops a plugin that reports a failure. The gate must stay, and block every call, if the rest fails.
    let gated = gate::register(api).is_some();
    if gated {
        register_with_bridge(api);
    }
    i32::from(!gated)
});
