#include "shoal/io/guess/file_roles.h"

#include <algorithm>
#include <cctype>

#include "shoal/io/file_patterns.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Role = std::vector<std::string> FileRoles::*;

Role role_of_word(std::string_view word) {
  if (word == "train" || word == "training") {
    return &FileRoles::train;
  }
  if (word == "val" || word == "valid" || word == "validation" || word == "dev") {
    return &FileRoles::validation;
  }
  return word == "test" || word == "testing" || word == "eval" ? &FileRoles::test : nullptr;
}

struct NamedRole {
  Role role = &FileRoles::train;
  std::string pattern;  // Of all files whose paths agree up to the end of the word.
};

bool is_letter(char letter) {
  return std::isalpha(static_cast<unsigned char>(letter)) != 0;
}

// The last such word decides, so "ab_test_train.csv" is for training.
NamedRole role_of_file(const std::string& path, std::size_t common) {
  NamedRole found{.pattern = path};
  for (auto end = path.begin() + static_cast<std::ptrdiff_t>(common); end != path.end();) {
    const auto begin = std::find_if(end, path.end(), is_letter);
    end = std::find_if_not(begin, path.end(), is_letter);
    if (const Role role = role_of_word(lower_case(std::string(begin, end)))) {
      found = {role, std::string(path.begin(), end) + '*'};
    }
  }
  return found;
}

// With its final slash.
std::size_t common_folder_size(const std::vector<std::string>& files) {
  const auto [least, greatest] = std::ranges::minmax_element(files);
  const std::string shared(least->begin(), std::ranges::mismatch(*least, *greatest).in1);
  return shared.rfind('/') + 1;
}

// A few globs read better than many files, if they mean just the same.
std::vector<std::string> shortest(std::vector<std::string> files, std::vector<std::string> patterns) {
  patterns.erase(std::unique(patterns.begin(), patterns.end()), patterns.end());
  const bool are_plain = std::ranges::none_of(
      files, [](const std::string& file) { return file.find_first_of("*?[\\") != std::string::npos; });
  const bool is_shorter = patterns.size() < files.size() && are_plain;
  return is_shorter && expand_file_patterns(patterns) == files ? std::move(patterns) : std::move(files);
}

}  // namespace

std::optional<FileRoles> roles_by_name(const std::vector<std::string>& files) {
  const std::size_t common = common_folder_size(files);
  FileRoles roles;
  FileRoles patterns;
  for (const std::string& path : files) {
    const NamedRole named = role_of_file(path, common);
    (roles.*named.role).push_back(path);
    (patterns.*named.role).push_back(named.pattern);
  }
  if (roles.train.empty() || roles.train.size() == files.size()) {
    return std::nullopt;
  }
  for (const Role role : {&FileRoles::train, &FileRoles::validation, &FileRoles::test}) {
    roles.*role = shortest(roles.*role, patterns.*role);
  }
  return roles;
}

}  // namespace shoal
