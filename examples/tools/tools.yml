- name: track_order
  description: Says where an order is.
  parameters: &order
    type: object
    properties: {order: {type: integer}}
    required: [order]
- name: refund_order
  description: Gives the money for an order back.
  parameters: *order
