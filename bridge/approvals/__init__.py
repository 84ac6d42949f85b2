"""What may run: the policy, what the user answered before, and the gate that holds rpi back."""
