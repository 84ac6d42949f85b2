//! Tools that the bridge describes and runs. A call's handle is the id of its request.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::time::Duration;

use rpi_plugin_sdk::callbacks::{free_string, OwnedString};
use rpi_plugin_sdk::{
    FreeStringFn, PluginApi, StableToolSchema, StbString, StbStringRef, StepHandle, StepResult, ToolExecuteFn,
    ToolPartialCb, ToolWakeCb,
};
use serde_json::{json, Value};

use crate::{channel, succeeded};

/// rpi does not tell `execute` which tool was called, so each tool needs a function of its own.
#[rustfmt::skip]
const SLOTS: [ToolExecuteFn; 12] = [
    execute::<0>, execute::<1>, execute::<2>, execute::<3>, execute::<4>, execute::<5>,
    execute::<6>, execute::<7>, execute::<8>, execute::<9>, execute::<10>, execute::<11>,
];
static NAMES: [OnceLock<String>; SLOTS.len()] = [const { OnceLock::new() }; SLOTS.len()];

extern "C" fn execute<const SLOT: usize>(
    id: StbStringRef,
    params: StbString,
    free: Option<FreeStringFn>,
) -> StepHandle {
    // SAFETY: rpi hands `params` over with the way to free it, and keeps `id` alive for this call.
    let (params, id) = unsafe { (OwnedString::from_raw(params, free), id.as_str()) };
    let arguments: Value = serde_json::from_str(&params.as_str_lossy()).unwrap_or_default();
    channel::open("run", json!({"id": id, "name": NAMES[SLOT].get(), "arguments": arguments})) as StepHandle
}

extern "C" fn poll(handle: StepHandle, _partial: Option<ToolPartialCb>, _data: *mut c_void) -> StepResult {
    match channel::wait(handle as usize, Duration::ZERO) {
        Some(Ok(result)) => StepResult::done(StbString::from_string(result.to_string())),
        Some(Err(message)) => StepResult::err(StbString::from_string(message)),
        None => StepResult::pending(StbString::empty()),
    }
}

extern "C" fn withdraw(handle: StepHandle) {
    channel::withdraw(handle as usize);
}

extern "C" fn set_waker(handle: StepHandle, wake: Option<ToolWakeCb>, token: *mut c_void) {
    channel::set_waker(handle as usize, wake.map(|wake| (wake, token as usize)));
}

pub fn register(api: &PluginApi, tools: &[Value]) -> Option<()> {
    for (slot, tool) in tools.iter().enumerate() {
        let (execute, name) = (*SLOTS.get(slot)?, tool["name"].as_str()?);
        NAMES[slot].get_or_init(|| name.into());
        let schema = StableToolSchema {
            name: StbString::from_string(name.into()),
            description: StbString::from_string(tool["description"].as_str()?.into()),
            parameters: StbString::from_string(tool["parameters"].to_string()),
        };
        succeeded(api.register_tool_with_wake?(&schema, execute, poll, withdraw, withdraw, free_string, set_waker))?;
        let prompt = tool["prompt"].to_string();
        succeeded(api.register_tool_prompt?(StbStringRef::from_str(name), StbStringRef::from_str(&prompt)))?;
    }
    Some(())
}
