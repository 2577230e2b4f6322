// What libFuzzer calls. The build defines SHOAL_FUZZ_TARGET.
#include <cstdint>

#include "targets.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shoal::testing::SHOAL_FUZZ_TARGET().run({reinterpret_cast<const char*>(data), size});
  return 0;
}

// Half of the mutations are libFuzzer's, and some of the others start again from a seed.
std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t capacity,
                                    unsigned seed) {
  const shoal::testing::FuzzTarget& target = shoal::testing::SHOAL_FUZZ_TARGET();
  const shoal::RandomKey key(seed);
  const shoal::Index choice = key.below(1, 8);
  if (choice >= 4) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  char* bytes = reinterpret_cast<char*>(data);
  const std::string input =
      choice == 0 ? target.seeds[key.below(2, shoal::count_of(target.seeds))] : std::string(bytes, size);
  return shoal::testing::mutated(input, target, key).copy(bytes, capacity);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
