# Huge angles that are products, less their whole turns (Payne and Hanek).
helpers:
  digit_bits: 53 if is_double else 24
  # sum(parts) 2^power c less whole turns, as a pair, from 23 digits of c / pi. The sum is below 4.
  # The leading digits only add whole turns, and five more reach past the pair's precision.
  reduced_angle(parts, power, digits): |
    skipped = relu(prim.floor((power + 1.5) / digit_bits) - 2)
    weight = prim.power_of_two(power - 1 - digit_bits * skipped)
    digits, skipped = (digits[9:], skipped - 9) if skipped >= 9 else (digits[:-9], skipped)
    digits, skipped = (digits[5:], skipped - 5) if skipped >= 5 else (digits[:-5], skipped)
    digits, skipped = (digits[2:], skipped - 2) if skipped >= 2 else (digits[:-2], skipped)
    digits = digits[2:] if skipped == 2 else digits[1:-1] if skipped == 1 else digits[:-2]
    turns = 0, 0
    for digit in digits:
        weight *= 2.0 ** -53 if is_double else 2.0 ** -24
        for part in parts:
            high, low = two_product(part, digit * weight)
            turns = pair_sum(turns, two_sum(high - prim.rint(high), low - prim.rint(low)))
    fraction, error = two_sum(turns[0] - prim.rint(turns[0]), turns[1])
    angle, angle_error = times_pi(2 * fraction)
    angle, prim.fma(2 * pi, error, angle_error)

  reduced_times_ln_2(x): reduced_angle((prim.scale(x, -prim.exponent(x)),), prim.exponent(x), ln_2_over_pi_digits)
  # The digits of ln(2) / pi in base 2^24 and 2^53.
  ln_2_over_pi_digits: |
    single = (3701651.0, 2030893.0, 3634779.0, 273431.0, 2817913.0, 15648521.0, 14640782.0, 10792475.0, 964864.0,
        10319183.0, 13100347.0, 7615358.0, 5088351.0, 2362106.0, 15054828.0, 6254856.0, 8505965.0, 9965675.0,
        7711000.0, 8377559.0, 4744675.0, 10135706.0, 13006515.0)
    double = (1987308813264294.0, 8401832484297899.0, 8933494990630835.0, 2509407148632976.0, 346254350469750.0,
        8176928714987465.0, 96581697102587.0, 4794428144064528.0, 3780898953624218.0, 8199709137740395.0,
        909682398383890.0, 2366896058454351.0, 6025478384082575.0, 5493675457746830.0, 2183079128477377.0,
        4808466198935940.0, 7957884254192302.0, 6088565078927951.0, 4184087566191425.0, 4863438650809618.0,
        5601088743563261.0, 6048791867111933.0, 6411097445945574.0)
    double if is_double else single
