"""The soaks of an endpoint with several members."""
