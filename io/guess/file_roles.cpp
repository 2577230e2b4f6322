#include "shoal/io/guess/file_roles.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <map>

#include "shoal/framework/suggest.h"
#include "shoal/io/file_patterns.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Files = std::vector<std::string>;

enum class Role : std::uint8_t { unnamed, train, validation, eval, test };

Role role_of_word(std::string_view word) {
  static const std::map<std::string_view, Role> roles{
      {"train", Role::train},           {"training", Role::train}, {"val", Role::validation},
      {"valid", Role::validation},      {"dev", Role::validation}, {"eval", Role::eval},
      {"validation", Role::validation}, {"test", Role::test},      {"testing", Role::test},
      {"evaluation", Role::eval},       {"holdout", Role::test},   {"heldout", Role::test}};
  for (const std::string_view end : {"set", "data"}) {
    word.remove_suffix(word.ends_with(end) ? end.size() : 0);
  }
  const auto found = roles.find(word);
  return found == roles.end() ? Role::unnamed : found->second;
}

bool is_lower(char letter) {
  return letter >= 'a' && letter <= 'z';
}

bool is_letter(char letter) {
  return is_lower(to_lower(letter));
}

// A capital starts a new word after a small letter, or before one: "CTR", "Train".
std::size_t end_of_word(std::string_view path, std::size_t begin) {
  const auto starts_word = [&](std::size_t at) {
    return !is_lower(path[at]) &&
           (is_lower(path[at - 1]) || (at + 1 < path.size() && is_lower(path[at + 1])));
  };
  std::size_t end = begin + 1;
  while (end < path.size() && is_letter(path[end]) && !starts_word(end)) {
    ++end;
  }
  return end;
}

// As in "ab_test" and "variant=test".
bool tells_of_an_experiment(std::string_view previous_word) {
  constexpr std::array kWords{"ab", "arm", "bucket", "experiment", "group", "variant"};
  return std::ranges::count(kWords, previous_word) > 0;
}

struct NamedRole {
  Role role = Role::unnamed;
  std::string pattern;  // Of all files whose paths agree up to the end of the word.
};

// The outermost name with such a word decides. In it the first word does, but for "train" as in
// "load_test_train.csv".
NamedRole role_of_file(const std::string& path, std::size_t common) {
  NamedRole found{.pattern = path};
  std::string previous;
  for (std::size_t begin = common; begin < path.size();) {
    if (path[begin] == '/' && found.role != Role::unnamed) {
      break;
    }
    if (!is_letter(path[begin])) {
      ++begin;
      continue;
    }
    const std::size_t end = end_of_word(path, begin);
    std::string word = lower_case(path.substr(begin, end - begin));
    const Role role = role_of_word(word);
    if (role != Role::unnamed && (found.role == Role::unnamed || role == Role::train) &&
        !tells_of_an_experiment(previous)) {
      found = {role, path.substr(0, end) + '*'};
    }
    previous = std::move(word);
    begin = end;
  }
  return found;
}

// With its final slash.
std::size_t common_folder_size(const Files& files) {
  const auto [least, greatest] = std::ranges::minmax_element(files);
  const std::string shared(least->begin(), std::ranges::mismatch(*least, *greatest).in1);
  return shared.rfind('/') + 1;
}

struct Group {
  Files files;
  Files patterns;

  // A few globs read better than many files, if they mean just the same.
  Files shortest() const {
    const bool are_plain = std::ranges::none_of(
        files, [](const std::string& file) { return file.find_first_of("*?[\\") != std::string::npos; });
    const bool is_shorter = patterns.size() < files.size() && are_plain;
    return is_shorter && expand_file_patterns(patterns) == files ? patterns : files;
  }

  std::string shown() const {
    const std::string first = printable(files.front());
    return files.size() == 1 ? first : fmt::format("{} and {} more", first, files.size() - 1);
  }
};

std::map<Role, Group> groups_by_name(const Files& files) {
  const std::size_t common = common_folder_size(files);
  std::vector<NamedRole> names;
  for (const std::string& path : files) {
    names.push_back(role_of_file(path, common));
  }
  const bool has_test = std::ranges::count(names, Role::test, &NamedRole::role) > 0;
  const Role role_of_eval = has_test ? Role::validation : Role::test;
  std::map<Role, Group> groups;
  for (std::size_t i = 0; i < files.size(); ++i) {
    Group& group = groups[names[i].role == Role::eval ? role_of_eval : names[i].role];
    group.files.push_back(files[i]);
    if (group.patterns.empty() || group.patterns.back() != names[i].pattern) {
      group.patterns.push_back(names[i].pattern);
    }
  }
  return groups;
}

void assign(const std::map<Role, Group>& groups, FileRoles& roles) {
  const Role trained = groups.contains(Role::train) ? Role::train : Role::unnamed;
  for (const auto& [role, group] : groups) {
    if (role == trained) {
      roles.train = group.shortest();
    } else if (role == Role::unnamed) {
      roles.warnings.push_back(fmt::format(
          "left out, as other files are named for training and these may repeat their rows or the test's: {}",
          group.shown()));
    } else {
      (role == Role::test ? roles.test : roles.validation) = group.shortest();
      roles.warnings.push_back(fmt::format("taken for data.{} by name, and not trained on: {}",
                                           role == Role::test ? "test" : "validation", group.shown()));
    }
  }
}

// The validation split is the last rows, which should be those of day_10 and not of day_9.
void order_by_number(FileRoles& roles) {
  constexpr std::size_t kMostListed = 100;
  const auto precedes = [](const std::string& one, const std::string& other) {
    return strverscmp(one.c_str(), other.c_str()) < 0;
  };
  Files files = expand_file_patterns(roles.train);
  const auto early = std::ranges::is_sorted_until(files, precedes);
  if (early == files.end() || !std::ranges::is_sorted(files)) {
    return;
  }
  if (files.size() > kMostListed) {
    roles.warnings.push_back(
        fmt::format("{} is read after {}; if the numbers tell the time, list the files in that order",
                    printable(*early), printable(*std::prev(early))));
    return;
  }
  std::ranges::sort(files, precedes);
  roles.train = std::move(files);
}

// The net under all other rules.
void warn_of_doubtful_names(FileRoles& roles) {
  const Files files = expand_file_patterns(roles.train);
  const std::size_t common = common_folder_size(files);
  Group doubtful;
  for (const std::string& path : files) {
    const std::string name = lower_case(path.substr(common));
    const auto is_in_name = [&](const char* word) {
      return name.find(word) != std::string::npos;
    };
    if (std::ranges::any_of(std::array{"test", "valid", "eval", "hold", "held"}, is_in_name)) {
      doubtful.files.push_back(path);
    }
  }
  if (!doubtful.files.empty() && files.size() > 1) {
    roles.warnings.push_back(
        fmt::format("trained on, though by name perhaps for testing: {}", doubtful.shown()));
  }
}

}  // namespace

FileRoles roles_by_name(const Files& patterns) {
  const std::map<Role, Group> groups = groups_by_name(expand_file_patterns(patterns));
  FileRoles roles{.train = patterns};
  if (groups.size() > 1 && (groups.contains(Role::train) || groups.contains(Role::unnamed))) {
    assign(groups, roles);
  }
  warn_of_doubtful_names(roles);
  order_by_number(roles);
  return roles;
}

std::vector<bool> are_held_out(const Files& files) {
  const std::size_t common = common_folder_size(files);
  std::vector<bool> held_out;
  for (const std::string& path : files) {
    const Role role = role_of_file(path, common).role;
    held_out.push_back(role != Role::unnamed && role != Role::train);
  }
  return held_out;
}

}  // namespace shoal
