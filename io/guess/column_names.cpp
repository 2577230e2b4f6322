#include "shoal/io/guess/column_names.h"

#include <fmt/format.h>

#include <array>
#include <cctype>

#include "shoal/io/header_names.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

// `words` has a space on either side of each.
bool is_among(std::string_view words, std::string_view word) {
  return words.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

// "id" of "user_id", "User ID" and "userId:token", but not of "paid".
std::string last_word(std::string_view name) {
  name = name.substr(0, name.find(':'));
  std::size_t begin = name.size();
  for (; begin > 0 && std::isalnum(static_cast<unsigned char>(name[begin - 1])) != 0; --begin) {
    const bool starts_word =
        begin < name.size() && std::isupper(static_cast<unsigned char>(name[begin])) != 0;
    if (starts_word && std::islower(static_cast<unsigned char>(name[begin - 1])) != 0) {
      break;
    }
  }
  return lower_case(name.substr(begin));
}

}  // namespace

std::optional<int> label_rank(std::string_view name) {
  constexpr std::array<std::string_view, 3> kNames{
      " label labels target y ", " click clicked clicks clk ",
      " conversion converted purchase purchased buy bought like liked outcome response "};
  std::string word = simplified_name(name);
  for (const std::string_view start : {"is", "has", "was", "did"}) {
    word.erase(0, word.starts_with(start) ? start.size() : 0);
  }
  for (const std::string_view end : {"flag", "label"}) {
    word.resize(word.size() - (word.ends_with(end) && word != end ? end.size() : 0));
  }
  for (std::size_t rank = 0; rank < kNames.size(); ++rank) {
    if (is_among(kNames[rank], word)) {
      return static_cast<int>(rank);
    }
  }
  return std::nullopt;
}

// A plain "weight" may as well be that of a parcel.
bool names_a_weight(std::string_view name) {
  return is_among(" sampleweight instanceweight exampleweight rowweight ", simplified_name(name));
}

bool names_a_user_or_item(std::string_view name) {
  return is_among(" user userid uid customer customerid visitorid item itemid iid movieid productid sku ",
                  simplified_name(name));
}

bool names_an_id(std::string_view name) {
  return name.ends_with(":token") || names_a_user_or_item(name) ||
         is_among(" id ids key code zip zipcode type category cat brand country city region occupation ",
                  last_word(name));
}

bool names_an_amount(std::string_view name) {
  return is_among(" amount price cost revenue budget value total count views bytes size ", last_word(name));
}

bool names_a_list(std::string_view name) {
  return name.ends_with(":token_seq") || is_among(" ids tags list history genres ", last_word(name));
}

bool names_an_index(std::string_view name) {
  return name.starts_with("__index_level_") || name.starts_with("Unnamed: 0");
}

bool names_a_time(std::string_view name) {
  return is_among(" timestamp ts time datetime date at ms ", last_word(name)) ||
         is_among(" timestamp unixtime ", simplified_name(name));
}

}  // namespace shoal
