#include "shoal/framework/launch.h"
#include "shoal/layers/loss/negatives.h"

namespace shoal {
namespace {

// One token's places in the catalogue.
class Drawer {
 public:
  SHOAL_HOST_DEVICE Drawer(const Negatives& negatives, Index token)
      : key_(negatives.draws.key(token)),
        recorded_(negatives.draws.recorded_row(token)),
        size_(negatives.catalogue_size) {}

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
  std::int32_t* drawn;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    ids[i] = catalogue[i];
    occurrences[i] = kNone;
    if (i == 0) {
      *drawn = 0;
    }
  }
};

// A token's draws are dealt to `stride` calls.
struct MarkDrawn {
  Negatives negatives;
  Index first_token;
  std::int32_t stride;
  std::int32_t* occurrences;
  std::int32_t* drawn;  // How many items are marked.

  SHOAL_HOST_DEVICE void operator()(Index call) const {
    const Index t = first_token + quotient(call, stride);
    if (atomic_load(drawn) == negatives.catalogue_size || negatives.jagged.is_padding(t)) {
      return;
    }
    const Drawer draw(negatives, t);
    for (Index number = call - (t - first_token) * stride; number < negatives.per_token; number += stride) {
      std::int32_t* mark = occurrences + draw(number);
      if (atomic_load(mark) == kNone && atomic_exchange_if(mark, kNone, 0) == kNone) {
        atomic_add(drawn, 1);
      }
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
  Negatives::Answers answers;
  std::int32_t* choices;

  SHOAL_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    const std::int32_t target = answers.row_of_target[t];
    std::int32_t* mine = choices + t * (1 + negatives.per_token);
    if (target == kNone || answers.lacks(target)) {
      lanes.each(1 + negatives.per_token, [&](Index number) { mine[number] = kNone; });
      tally(&answers.events->left_out_targets, target != kNone && lanes.leader() ? 1 : 0);
      return;
    }
    if (lanes.leader()) {
      mine[0] = target;
    }
    const Drawer draw(negatives, t);
    const bool by_catalogue = negatives.by_catalogue();
    std::uint32_t left_out = 0;
    for (Index number = lanes.lane; number < negatives.per_token; number += Lanes::kCount) {
      const std::int32_t row =
          answers.row_of_candidate[by_catalogue ? draw(number) : t * negatives.per_token + number];
      const bool lacking = answers.lacks(row);
      mine[1 + number] = row == target || lacking ? kNone : row;
      left_out += lacking ? 1 : 0;
    }
    if (answers.presence != nullptr) {
      tally(&answers.events->left_out_negatives, left_out);
    }
  }
};

}  // namespace

void Negatives::ask(Device& device, Id* ids, std::int32_t* occurrences) const {
  if (by_catalogue()) {
    auto* drawn = static_cast<std::int32_t*>(device.workspace(sizeof(std::int32_t)));
    for_each(device, catalogue_size, OfferCatalogue{catalogue, ids, occurrences, drawn});
    // n (ln n + 6) draws miss one of n items once in 400 times, so the later tokens rarely need a look.
    const auto size = static_cast<double>(catalogue_size);
    const Index early =
        smaller(jagged.tokens, ceil_div(static_cast<Index>(size * (std::log(size) + 6)), per_token));
    const std::int32_t calls_of_early = device.is_cuda() ? smaller(per_token, 32) : 1;
    for_each(device, early * calls_of_early, MarkDrawn{*this, 0, calls_of_early, occurrences, drawn});
    for_each(device, jagged.tokens - early, MarkDrawn{*this, early, 1, occurrences, drawn});
  } else {
    for_rows(device, jagged.tokens, OfferDraws{*this, ids, occurrences});
  }
}

void Negatives::choose_rows(Device& device, const Answers& answers, std::int32_t* choices) const {
  for_rows(device, jagged.tokens, ChooseRows{*this, answers, choices});
}

}  // namespace shoal
