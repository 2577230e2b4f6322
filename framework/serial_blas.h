#pragma once

#include <omp.h>

namespace shoal {

// For calls from another program. OpenBLAS takes as many threads as OpenMP offers the caller, whose setting
// is none of ours to keep.
class SerialBlas {
 public:
  SerialBlas() { omp_set_num_threads(1); }
  SerialBlas(const SerialBlas&) = delete;
  SerialBlas& operator=(const SerialBlas&) = delete;
  ~SerialBlas() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

}  // namespace shoal
