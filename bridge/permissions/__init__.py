"""What may run: the policy, the user's standing rules, and the one place that asks.

How it works:
- A tool call becomes an `Action`. `policy.decide` gives its `Ruling`: allow, ask or refuse, and for a command the
  `Access` with which it runs. The policy is pure. All that it knows is in a `Situation`, such as the sandbox's `View`.
- A command may do unasked what the file tools may do unasked. `places.py` says what each path means to both.
- `shell/` reads a command for three purposes only: to recognise programs that only read, to match rules, and to ask
  early about what plainly cannot work in the sandbox. It never predicts what a command will change.
- What it cannot follow is *opaque*. That runs confined where the mode confines, and asks everywhere else.
- `Permissions` puts the question to the user, and `Rules` keeps the answers that say "always".
"""
