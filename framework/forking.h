#pragma once

namespace shoal {

// How many threads an OpenMP region may have: those that are wanted, or one in the child of a process that
// has had several. OpenMP would wait there for the parent's threads for ever.
int usable_threads(int wanted);

}  // namespace shoal
