// How the files of an event log are read, and what comes of them.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "shoal/io/row_format.h"
#include "shoal/io/row_notes.h"

namespace shoal {

// The order of a user's events that share a time.
enum class Ties : std::uint8_t { shuffle, file_order };

struct EventLogFormat {
  // A header name, or a column number from 1 in decimal. Empty: found from the header or the layout.
  std::string user_column;
  std::string item_column;
  std::string time_column;
  std::string delimiter;          // Empty: found from the file.
  std::optional<bool> header;     // Unset: found from the file.
  std::optional<bool> multiline;  // As in RowFormat.
  Ties ties = Ties::shuffle;
  std::uint64_t seed = 0;     // Of the shuffle of ties.
  RowFormat features;         // The decoded ones are further columns of the log.
  Precedents precedents;      // Of the training log, for one that is to be scored.
  bool keeps_places = false;  // Each event gets one more word: a number that rises through the files.
};

// Consecutive events of one user, oldest first. Each is `width` words: its item, its time in seconds, and
// what `EventValues` makes of its further columns.
struct Events {
  static constexpr Index kLeastWidth = 2;

  const std::int64_t* words = nullptr;
  Index count = 0;
  Index width = kLeastWidth;

  Id item(Index event) const { return words[event * width]; }
  std::int64_t time(Index event) const { return words[event * width + 1]; }
  const std::int64_t* values(Index event) const { return words + event * width + kLeastWidth; }
  Index place(Index event) const { return words[(event + 1) * width - 1]; }
  std::span<const std::int64_t> all_words() const { return {words, static_cast<std::size_t>(count * width)}; }
  Events slice(Index first, Index size) const { return {words + first * width, size, width}; }

  // How many events are earlier than a time.
  Index before(std::int64_t moment) const {
    Index low = 0;
    for (Index high = count; low < high;) {
      const Index middle = (low + high) / 2;
      if (time(middle) < moment) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

// Is given all events of a user, and does not communicate.
using TakeUser = std::function<void(Id user, const Events& events)>;

// Is given an event's place, and the text of its user, item, time and further sources.
using EchoEvent = std::function<void(Index place, std::span<const std::string> cells)>;

// The spelling of each item whose id is a hash of text.
using ItemNames = std::unordered_map<Id, std::string>;

}  // namespace shoal
