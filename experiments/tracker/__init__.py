"""What the tracker is trained and measured on, all of it rendered here."""
