"""What can be measured from trajectories in closed form, and the arrays that the model reads."""
