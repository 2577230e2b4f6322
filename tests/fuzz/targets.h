// Code under test that must take any bytes, for libFuzzer and for the tests' own mutations.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "shoal/framework/random.h"

namespace shoal::testing {

struct FuzzTarget {
  // Whether the input was accepted. Bad input is no failure; any exception that escapes is one.
  bool (*run)(std::string_view input);
  std::vector<std::string> seeds;  // Each is accepted.
  std::vector<std::string> words;  // For mutations to put in.
};

const FuzzTarget& text_target();
const FuzzTarget& events_target();
const FuzzTarget& job_target();

// `input` after a few random edits.
std::string mutated(std::string input, const FuzzTarget& target, RandomKey key);

}  // namespace shoal::testing
