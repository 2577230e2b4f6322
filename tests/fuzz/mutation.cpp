#include <algorithm>

#include "targets.h"

namespace shoal::testing {
namespace {

// The start and size of the run of letters around `place` that has none of `ends`.
std::pair<std::size_t, std::size_t> run_at(std::string_view text, std::size_t place, std::string_view ends) {
  const std::size_t begin = text.substr(0, place).find_last_of(ends) + 1;
  return {begin, std::min(text.find_first_of(ends, place), text.size()) - begin};
}

void edit(std::string& input, const FuzzTarget& target, RandomKey key) {
  constexpr std::string_view kWordEnds = " \t\r\n,;=[]{}\"";
  const auto place = static_cast<std::size_t>(key.below(0, count_of(input) + 1));
  const std::string& word = target.words[key.below(1, count_of(target.words))];
  const std::string& seed = target.seeds[key.below(2, count_of(target.seeds))];
  const auto seed_place = static_cast<std::size_t>(key.below(3, count_of(seed)));
  const auto [word_begin, word_size] = run_at(input, place, kWordEnds);
  const auto [line_begin, line_size] = run_at(input, place, "\n");
  switch (key.below(4, 10)) {
    case 0:
      input.replace(place, 1, 1, static_cast<char>(key.below(5, 256)));
      break;
    case 1:
      input.erase(place, key.below(5, 8) + 1);
      break;
    case 2:
      input.insert(place, word);
      break;
    case 3:
      input.erase(line_begin, line_size);
      break;
    case 4: {
      const auto [begin, size] = run_at(seed, seed_place, "\n");
      input.insert(line_begin, seed.substr(begin, size) + '\n');
      break;
    }
    case 5: {
      const auto [begin, size] = run_at(seed, seed_place, kWordEnds);
      input.replace(word_begin, word_size, seed.substr(begin, size));
      break;
    }
    case 6:
      input.replace(word_begin, word_size, word);
      break;
    default: {
      // Sizes and other numbers are where most can go wrong.
      const std::size_t digit = std::min(input.find_first_of("0123456789", place), input.size());
      const auto [begin, size] = run_at(input, digit, kWordEnds);
      input.replace(begin, size, key.below(5, 2) == 0 ? word : std::to_string(key.below(6, 10)));
    }
  }
}

}  // namespace

std::string mutated(std::string input, const FuzzTarget& target, RandomKey key) {
  for (Index left = key.below(0, 3); left >= 0; --left) {
    edit(input, target, key.with("edit").with(left));
  }
  return input;
}

}  // namespace shoal::testing
