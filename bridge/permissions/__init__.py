"""What may run: the policy, the user's standing rules, and the one place that asks."""
