"""Snapshots of the user's files, the changes that the agent made to them, and taking those back."""
