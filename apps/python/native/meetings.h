// The ranks of a Python program, and the small messages that keep them in step.
#pragma once

#include "shoal/comm/world.h"

namespace shoal::python {

// Collective the first time, when it starts MPI under a launcher. This and the rest need the GIL.
const World& world();
// After that, without the GIL too.
const World& started_world();

// Every collective call starts with this, so that ranks that disagree get an error and not a hang. `failure`
// is empty unless this rank cannot take part. Returns why the ranks cannot go on, or nothing.
std::string meet(const std::string& call, const std::string& failure);
// Meets until all ranks are at `call`. Those that are at another get an error first.
void await_all(const std::string& call);
// These two follow a meeting.
Index most_of(Index mine);
std::vector<std::string> texts_of_all(const std::string& mine);

// Before Python ends.
void leave(bool has_failed);

}  // namespace shoal::python
