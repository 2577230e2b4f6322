#include "shoal/io/guess/file_roles.h"

#include <fmt/format.h>

#include <algorithm>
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
      {"evaluation", Role::eval},       {"holdout", Role::test}};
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

// A capital after a small letter starts a new word.
std::size_t end_of_word(std::string_view path, std::size_t begin) {
  std::size_t end = begin + 1;
  while (end < path.size() && is_letter(path[end]) && (is_lower(path[end]) || !is_lower(path[end - 1]))) {
    ++end;
  }
  return end;
}

// "ab_test" and "variant=test" tell of an experiment, not of a split.
bool can_name_a_role(std::string_view previous_word, char separator) {
  if (separator == '=') {
    return previous_word == "split" || previous_word == "set" || previous_word == "subset";
  }
  return previous_word != "ab";
}

struct NamedRole {
  Role role = Role::unnamed;
  std::string pattern;  // Of all files whose paths agree up to the end of the word.
};

// The last such word decides, so "load_test_train.csv" is for training.
NamedRole role_of_file(const std::string& path, std::size_t common) {
  NamedRole found{.pattern = path};
  std::string previous;
  for (std::size_t begin = common; begin < path.size();) {
    if (!is_letter(path[begin])) {
      ++begin;
      continue;
    }
    const std::size_t end = end_of_word(path, begin);
    std::string word = lower_case(path.substr(begin, end - begin));
    const Role role = role_of_word(word);
    if (role != Role::unnamed && can_name_a_role(previous, begin > 0 ? path[begin - 1] : '/')) {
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

}  // namespace

FileRoles roles_by_name(const Files& patterns) {
  const std::map<Role, Group> groups = groups_by_name(expand_file_patterns(patterns));
  FileRoles roles{.train = patterns};
  const bool has_held_out = groups.contains(Role::validation) || groups.contains(Role::test);
  if (has_held_out && (groups.contains(Role::train) || groups.contains(Role::unnamed))) {
    assign(groups, roles);
  } else if (has_held_out && groups.size() > 1) {
    roles.warnings.push_back(fmt::format("no file is named for training, so all are trained on, also {}",
                                         groups.at(Role::test).shown()));
  }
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
