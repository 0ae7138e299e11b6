"""The REST API. Routes validate and delegate."""
