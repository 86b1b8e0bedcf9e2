"""What a user can do, as plain functions. Routes and commands translate, and decide nothing."""
