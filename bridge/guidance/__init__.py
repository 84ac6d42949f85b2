"""What users have written for their agents and rpi does not read. It is found before a prompt, and gives no rights."""
