"""The controller: REST API, search loop, store and leases."""
