#include "shoal/layers/loss/negatives.h"

#include "shoal/framework/launch.h"

namespace shoal {
namespace {

// One token's places in the catalogue.
class Drawer {
 public:
  SHOAL_HOST_DEVICE Drawer(const Negatives& negatives, Index token)
      : key_(negatives.draws.key(token)), recorded_(negatives.draws.recorded_row(token)), size_(negatives.catalogue_size) {}

  SHOAL_HOST_DEVICE Index operator()(Index number) const {
    return recorded_ != nullptr ? static_cast<Index>(recorded_[number]) : key_.below(number, size_);
  }

 private:
  RandomKey key_;
  const float* recorded_;
  Index size_;
};

struct OfferCatalogue {
  const Id* catalogue;
  Id* ids;
  std::int32_t* occurrences;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    ids[i] = catalogue[i];
    occurrences[i] = kNone;
  }
};

struct MarkDrawn {
  Negatives negatives;
  std::int32_t* occurrences;

  SHOAL_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    if (negatives.jagged.is_padding(t)) {
      return;
    }
    const Drawer draw(negatives, t);
    for (Index number = lanes.lane; number < negatives.per_token; number += Lanes::kCount) {
      set_shared_flag(occurrences + draw(number), 0);
    }
  }
};

struct OfferDraws {
  Negatives negatives;
  Id* ids;
  std::int32_t* occurrences;

  SHOAL_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    const Drawer draw(negatives, t);
    const bool padding = negatives.jagged.is_padding(t);
    lanes.each(negatives.per_token, [&](Index number) {
      ids[t * negatives.per_token + number] = padding ? 0 : negatives.catalogue[draw(number)];
      occurrences[t * negatives.per_token + number] = padding ? kNone : 0;
    });
  }
};

struct ChooseRows {
  Negatives negatives;
  const std::int32_t* row_of_target;
  const std::int32_t* row_of_candidate;
  std::int32_t* choices;

  SHOAL_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    const std::int32_t target = row_of_target[t];
    std::int32_t* mine = choices + t * (1 + negatives.per_token);
    if (target == kNone) {
      lanes.each(1 + negatives.per_token, [&](Index number) { mine[number] = kNone; });
      return;
    }
    if (lanes.leader()) {
      mine[0] = target;
    }
    const Drawer draw(negatives, t);
    const bool by_catalogue = negatives.by_catalogue();
    for (Index number = lanes.lane; number < negatives.per_token; number += Lanes::kCount) {
      const std::int32_t row = row_of_candidate[by_catalogue ? draw(number) : t * negatives.per_token + number];
      mine[1 + number] = row == target ? kNone : row;
    }
  }
};

}  // namespace

void Negatives::ask(Device& device, Id* ids, std::int32_t* occurrences) const {
  if (by_catalogue()) {
    for_each(device, catalogue_size, OfferCatalogue{catalogue, ids, occurrences});
    for_rows(device, jagged.tokens, MarkDrawn{*this, occurrences});
  } else {
    for_rows(device, jagged.tokens, OfferDraws{*this, ids, occurrences});
  }
}

void Negatives::choose_rows(Device& device, const std::int32_t* row_of_target, const std::int32_t* row_of_candidate,
                            std::int32_t* choices) const {
  for_rows(device, jagged.tokens, ChooseRows{*this, row_of_target, row_of_candidate, choices});
}

}  // namespace shoal
