"""Mending what servers send, before the SDK sees it. The SDK drops or refuses whatever is not exactly right."""
