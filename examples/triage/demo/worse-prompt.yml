- system: |-
    You sort messages from bank customers.
    Pick one label: pin, exchange, delivery or refund.
    Anything about an order is delivery.
- user: "Is it possible for me to change my PIN number?"
- assistant: '{"label": "pin"}'
- user: "What is my money worth in other countries?"
- assistant: '{"label": "exchange"}'
- user: "I am still waiting on my card?"
- assistant: '{"label": "delivery"}'
- user: "What are the steps to change my PIN to something else?"
- assistant: '{"label": "pin"}'
- user: "Will my money be of equal value when I travel abroad?"
- assistant: '{"label": "exchange"}'
- user: "What can I do if my card still hasn't arrived after 2 weeks?"
- assistant: '{"label": "delivery"}'
- user: "In what way can I change my PIN and where do I need to be?"
- assistant: '{"label": "pin"}'
- user: "Do you know the rate of exchange?"
- assistant: '{"label": "exchange"}'
- user: "I have been waiting over a week. Is the card still coming?"
- assistant: '{"label": "delivery"}'
- user: "{{ message }}"
