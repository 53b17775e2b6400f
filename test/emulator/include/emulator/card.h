// Which kind of card the pretend device is.
#pragma once

#include "emulator/control.h"
#include "emulator/shortages.h"

namespace kerf_emulator {

struct card;

/// For its lifetime, the pretend device has the limits of "sm_75", "sm_86" or "sm_90". A program starts with the card
/// that KERF_EMULATOR_CARD names, or else with sm_90. kerf remembers some limits, so its device calls may not notice a
/// change.
class scoped_card {
 public:
  explicit scoped_card(const char* name);

 private:
  explicit scoped_card(const card& limits);

  scoped_attribute attributes_[7];
  scoped_cluster_limit clusters_;
};

}  // namespace kerf_emulator
