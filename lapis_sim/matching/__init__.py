"""ClassAd views of jobs and drones, evaluated by HTCondor's library and remembered."""
