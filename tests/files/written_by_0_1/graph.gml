graph [
  node [
    id 0
    label "a"
    topic "A"
    gssl_label "A"
    gssl_confidence 1.0
    gssl_p_A 1.0
    gssl_p_B 0.0
  ]
  node [
    id 1
    label "u"
    gssl_label "B"
    gssl_confidence 0.75
    gssl_p_A 0.25
    gssl_p_B 0.75
  ]
  node [
    id 2
    label "b"
    topic "B"
    gssl_label "B"
    gssl_confidence 1.0
    gssl_p_A 0.0
    gssl_p_B 1.0
  ]
  edge [
    source 0
    target 1
    weight 1.0
  ]
  edge [
    source 1
    target 2
    weight 3.0
  ]
]
