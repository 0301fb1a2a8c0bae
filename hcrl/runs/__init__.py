"""What all trained runs share: their seeds, their folders, and how training in one resumes."""
