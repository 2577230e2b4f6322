// Wording for messages about what a user typed.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

// The candidate that `word` is most likely a misspelling of, if any is close enough.
std::optional<std::string> near_miss(std::string_view word, const std::vector<std::string>& candidates);

// "; did you mean 'X'?" for the candidate nearest to `word`, else "; expected one of: ...", or "" if there
// are no candidates.
std::string suggest(std::string_view word, const std::vector<std::string>& candidates);

// `text` with its control characters as TOML escapes, so that it stays on one line and cannot steer a
// terminal.
std::string printable(std::string_view text);

}  // namespace shoal
