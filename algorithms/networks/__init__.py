"""The trainable networks: encoders, action heads, and the actor and critic that join them."""
