#pragma once

#include <string>

#include "shoal/framework/error.h"

namespace shoal::testing {

// The message of the InputError that `work` throws.
template <class Work>
std::string refusal(const Work& work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

}  // namespace shoal::testing
