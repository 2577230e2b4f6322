#pragma once

#include <deque>

#include "shoal/io/checkpoint_piece.h"
#include "shoal/io/checkpoint_step.h"

namespace shoal::checkpoint {

// A checkpoint and, if it is an increment, its bases, which lie beside it.
class Chain {
 public:
  // Reads the manifests alone.
  explicit Chain(const std::filesystem::path& step_folder);

  const StoredStep& newest() const { return steps_.front(); }
  // Down to the full one.
  const std::deque<StoredStep>& steps() const { return steps_; }
  Index remaining(const std::string& table, Section::Kind kind) const;

  // Passes on each id of a table's rows, or of its waiting ids, once and as the newest step has it.
  // `source.read<P>(step, section, take)` gives the blocks of a section, or of those the ids that are the
  // caller's.
  template <class Piece, class Source>
  void read_current(const std::string& table, const Source& source,
                    const std::function<void(const Piece&)>& take) const {
    constexpr bool kOfRows = std::same_as<Piece, TableRows>;
    std::vector<Id> settled;  // By newer steps; ascending.
    for (const StoredStep& step : steps_) {
      const StoredSection* changed = step.find(table, kOfRows ? Section::Kind::rows : Section::Kind::waiting);
      if (changed == nullptr) {
        return;
      }
      std::vector<Id> news;
      const auto is_open = [&settled](Id id) {
        return !std::ranges::binary_search(settled, id);
      };
      source.template read<Piece>(step, *changed, [&](Piece& piece) {
        if (!settled.empty()) {
          keep_rows(piece, places_where(piece.ids, is_open));
        }
        if (step.base()) {
          news.insert(news.end(), piece.ids.begin(), piece.ids.end());
        }
        if (!piece.ids.empty()) {
          take(piece);
        }
      });
      if (const StoredSection* removed =
              step.find(table, kOfRows ? Section::Kind::removed_rows : Section::Kind::removed_waiting)) {
        source.template read<RemovedIds>(step, *removed, [&](RemovedIds& piece) {
          std::ranges::copy_if(piece.ids, std::back_inserter(news), is_open);
        });
      }
      merge_into(settled, std::move(news));
    }
  }

 private:
  static void merge_into(std::vector<Id>& ascending, std::vector<Id> more);

  std::deque<StoredStep> steps_;
};

}  // namespace shoal::checkpoint
