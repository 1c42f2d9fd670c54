------------------------- MODULE ReplaySingleFlight -------------------------
EXTENDS FlightFacts

Edge == PrintEdge(View, View', step', State' \cup Returned)
=============================================================================
