// Choosing among the rows of a block, and packing them as bytes.
#pragma once

#include <algorithm>
#include <cstring>

#include "shoal/io/checkpoint_format.h"

namespace shoal::checkpoint {

// HDF5 text can hold neither any bytes nor a checksum, so the names to load are kept apart from the names
// to show: each as its length in 8 bytes, then its bytes.
std::string pack_names(const std::vector<std::string>& names);
// Takes the whole names from the front of `packed`.
std::vector<std::string> unpack_names(std::string_view& packed);

template <class Test>
std::vector<Index> places_where(const std::vector<Id>& ids, const Test& test) {
  std::vector<Index> places;
  for (Index place = 0; place < count_of(ids); ++place) {
    if (test(ids[place])) {
      places.push_back(place);
    }
  }
  return places;
}

// Keeps the rows at `kept`, which ascends.
template <class Piece>
void keep_rows(Piece& piece, const std::vector<Index>& kept) {
  const Index rows = count_of(piece.ids);
  if (count_of(kept) == rows) {
    return;
  }
  const auto keep = [&](std::size_t /*column*/, auto& values) {
    const Index width = count_of(values) / rows;
    auto end = values.begin();
    for (const Index row : kept) {
      const auto from = values.begin() + row * width;
      end = from == end ? end + width : std::move(from, from + width, end);
    }
    values.erase(end, values.end());
  };
  for_each_column(piece, keep);
  if constexpr (std::same_as<Piece, TableRows>) {
    keep(0, piece.names);
  }
}

// The rows at `places`, column after column behind their number. Empty if there are none.
template <class Piece>
std::string pack_rows(const Piece& piece, const std::vector<Index>& places) {
  if (places.empty()) {
    return {};
  }
  const Index count = count_of(places);
  std::string packed(reinterpret_cast<const char*>(&count), sizeof(count));
  for_each_column(piece, [&]<class T>(std::size_t /*column*/, const std::vector<T>& values) {
    const std::size_t width = values.size() / piece.ids.size();
    for (const Index row : places) {
      packed.append(reinterpret_cast<const char*>(values.data() + row * width), width * sizeof(T));
    }
  });
  if constexpr (std::same_as<Piece, TableRows>) {
    for (std::size_t i = 0; !piece.names.empty() && i < places.size(); ++i) {
      packed += pack_names({piece.names[places[i]]});
    }
  }
  return packed;
}

template <class Piece>
Piece unpack_rows(const Section& section, std::string_view packed) {
  const auto take = [&packed](void* to, std::size_t bytes) {
    std::memcpy(to, packed.data(), bytes);
    packed.remove_prefix(bytes);
  };
  Index count = 0;
  take(&count, sizeof(count));
  Piece piece;
  if constexpr (std::same_as<Piece, TableRows>) {
    piece.state.resize(section.columns.size() - kColumnsBeforeState);
  }
  for_each_column(piece, [&]<class T>(std::size_t column, std::vector<T>& values) {
    values.resize(count * section.columns[column].width());
    take(values.data(), values.size() * sizeof(T));
  });
  if constexpr (std::same_as<Piece, TableRows>) {
    piece.names = unpack_names(packed);
  }
  return piece;
}

}  // namespace shoal::checkpoint
